import js from '@eslint/js';
import globals from 'globals';

const PARSES_HTML = ['innerHTML', 'outerHTML', 'insertAdjacentHTML'];

export default [
  js.configs.recommended,
  {
    languageOptions: { globals: globals.browser },
    rules: {
      eqeqeq: 'error',
      'no-eval': 'error',
      'no-var': 'error',
      'prefer-const': 'error',
      'no-restricted-properties': [
        'error',
        ...PARSES_HTML.map((property) => ({ property, message: 'Names must stay text.' })),
      ],
    },
  },
  { files: ['tests/**', 'bench/**'], languageOptions: { globals: globals.node } },
];
